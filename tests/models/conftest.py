from tests.learning.harness import one_thread  # noqa: F401
