"""Code that runs inside Lambda. This file stays empty of imports, since every wrapped cold start loads it."""
