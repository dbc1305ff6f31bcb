# The first name of `pointer`.
extends: pointer
