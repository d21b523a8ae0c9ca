"""torch_npu's operators for inference, as options of the attention kernel, and the kernel that fills their caches.

operators.py has the signatures. Each states a Call (call.py), which card_rules.py judges and inference.py turns into
a Problem, with the parts in keys.py, masks.py and scales.py. cache_writes.py stands alone.
"""
