"""The compilers of GPUs that are not here."""

from functools import partial

from tests.support.compilers.mesa import Adreno, Mali, Radeon
from tests.support.compilers.offline import Amd, Intel, Nvidia

COMPILERS = {
    "g610": partial(Mali, "g610"),
    "g57": partial(Mali, "g57"),
    "g52": partial(Mali, "g52"),
    "rx6800": partial(Radeon, "rx6800"),
    "adreno740": partial(Adreno, "adreno740"),
    "n100": partial(Intel, "n100", "adl-n"),
    "a770": partial(Intel, "a770", "dg2-g10"),
    "h100": partial(Nvidia, "h100", "sm_90"),
    "rx7900": partial(Amd, "rx7900", "gfx1100"),
}
