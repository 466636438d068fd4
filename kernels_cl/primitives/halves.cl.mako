## The device's own conversions, which need cl_khr_fp16. A half's register holds its bits.

<%def name="widen(N, x)">${lib.memory.convert("float", N, f"as_half{N}({lib.memory.convert('ushort', N, x)})")}</%def>

<%def name="narrow(N, x)">${lib.memory.convert("int", N, f"as_ushort{N}({lib.memory.convert('half', N, x)})")}</%def>
