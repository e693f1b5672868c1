"""The first process after installing, which takes pictologics five minutes."""

from harness import finish
from new_process import compare_processes

compare_processes("First run after installing, 851 features", first_run=True, must=10, goal=None)
finish()
