"""The numerics of `pf.fit`. One code path serves one sample and many groups: a value is a number or one for each."""
