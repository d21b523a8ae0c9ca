"""What costs a launch time. Each cause is sought on the critical path, and priced by timing the stream without it."""

from npusim.timing.causes import buffering, copies, cores, cube, stalls, vector
from npusim.timing.causes.inquiry import Inquiry, Lead
from npusim.timing.timeline import Timeline

SEARCHES = (
    copies.short_rows,
    copies.misaligned_rows,
    copies.l2_misses,
    cores.uneven_cores,
    buffering.missing_second_buffer,
    stalls.needless_barriers,
    stalls.blocking_scalar_reads,
    vector.bank_conflicts,
    vector.half_empty_repeats,
    cube.small_mmads,
)


def find_causes(timeline: Timeline) -> list[Lead]:
    """Those that are worth mending, the largest first."""
    inquiry = Inquiry(timeline)
    leads = [lead for search in SEARCHES for lead in search(inquiry) if lead.saves_us >= inquiry.least_us]
    return sorted(leads, key=lambda lead: -lead.saves_us)
