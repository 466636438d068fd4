## A small angle takes two terms of its series. PoCL's built-ins get those below 2^-7 wrong, whenever another
## lane holds one of 2^23 or more.

<%def name="sine(N, x)">
% if target.is_gpu and target.has_fma:
${fn.waves.wave(N, False)}(${x})
% else:
fabs(${x}) < 0x1p-6f ? ${x} * (1.0f - ${x} * ${x} * (1.0f / 6.0f)) : sin(${x})
% endif
</%def>

<%def name="cosine(N, x)">
% if target.is_gpu and target.has_fma:
${fn.waves.wave(N, True)}(${x})
% else:
fabs(${x}) < 0x1p-6f ? 1.0f - ${x} * ${x} * 0.5f : cos(${x})
% endif
</%def>

<%def name="tangent(N, x)">fabs(${x}) < 0x1p-6f ? ${x} * (1.0f + ${x} * ${x} * (1.0f / 3.0f)) : tan(${x})</%def>
