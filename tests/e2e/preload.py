"""Faults made outside the product. See tests/preload/bad_blas.c."""

import harness


def bad_blas(fault=None, **settings):
    """A rank's variables, such as bad_blas("flip", call=3, once=tmp_path / "fired")."""
    return {
        "LD_PRELOAD": harness.BUILD / "tests" / "libbad_blas.so",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        **({"BAD_BLAS": fault} if fault else {}),
        **{f"BAD_BLAS_{name.upper()}": value for name, value in settings.items()},
    }
