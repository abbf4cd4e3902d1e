from rapidfuzz import fuzz

assert fuzz.WRatio("New York", "NEW YORK") == 100
