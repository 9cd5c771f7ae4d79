from jaxops._src.sparse import operators

operators.install()
