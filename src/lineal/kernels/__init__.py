"""The loops over rows and entries. They are written in Python, and run as machine code.

A kernel is a function marked `@kernel`. It may call any function of this folder, and nothing else
of lineal, so the folder's source says all that is in the machine code. `machine` compiles and
loads it.
"""
