from .sampling import sample as sample
