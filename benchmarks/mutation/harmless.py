def why_harmless(mutant):
    return None
