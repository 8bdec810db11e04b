def vectors(*a, **k):
    return {}
