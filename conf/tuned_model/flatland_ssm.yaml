normalize_observations: false  # they are from 0 to 1 already, and many are seldom other than 0
