"""The benchmark behind tools/bench. The peers' interpreters import this file too, so it imports nothing."""
