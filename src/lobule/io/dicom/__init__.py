"""DICOM: from files to frames, from frames to stacks, and from stacks to a DCE series."""
