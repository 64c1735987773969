"""What the playground calls in Python. It is not a public interface.

A function with `@method` is called by the page as "module.function". Its signature and the
`TypedDict`s in that are the only declaration of the messages. The page's types are written
from them by `python -m scripts.generate_page_types`.
"""
