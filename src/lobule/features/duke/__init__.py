"""The families of Saha et al. 2018, under the column names of the table that they released.

S_t is the signal at phase t, with 0 before contrast and Q the last, and E_t = (S_t - S_0) / S_0.
The released names keep their misspellings.
"""
