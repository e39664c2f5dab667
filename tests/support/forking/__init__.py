"""Forking the tests' Python processes from servers that have done the imports already.

Importing torch takes seconds, and the tests start hundreds of commands and workers. After `popen.install()`,
`subprocess.Popen` gets these from a fork server. Each is still a process of its own, and the caller's child, with the
command line, environment, descriptors, process group and signal mask that it was given. It shares no state with the
caller, because the servers never run a test. Actors come from a server that has no torch.

A test that depends on what a process imports, on its hash seed or on how long it takes to start needs a new
interpreter. Mark it `cold`, or start the process inside `popen.cold_starts()`. `pytest --cold` forks nothing.
"""
