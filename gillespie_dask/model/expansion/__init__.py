"""Expands a model as it is written into its network.

A *family* is those elements of one array that share an expression tree. Expansion *binds* each
entry's text to such trees (`binder`), and then divides the arrays into families (`dividing`).
"""
