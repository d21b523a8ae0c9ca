"""The scalar unit's cache. These depend on memory, so none is remembered."""

from npusim.ascendc.dispatch import Needs, needs
from npusim.lowering import scalar

clean = needs(Needs.NOTHING)(scalar.clean_cache)
write_past = needs(Needs.NOTHING)(scalar.write_past_cache)
read_past = needs(Needs.NOTHING)(scalar.read_past_cache)
