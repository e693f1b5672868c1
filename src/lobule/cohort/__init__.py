"""Many exams: the manifest and the run over it."""
