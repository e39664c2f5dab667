"""Building, stepping and checking environments, and translating their spaces. No torch."""
