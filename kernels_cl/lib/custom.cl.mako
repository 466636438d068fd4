## A user's `code`, in a function of its own with the user's names for `parameters`. Its macros end with it.

<%def name="own_code(name, code, parameters)">
% for macro in code.macros:
#pragma push_macro("${macro}")
% endfor
INLINE void ${name}(const int item, ${", ".join(parameters)})
{
${code.text}
}
% for macro in code.macros:
#undef ${macro}
#pragma pop_macro("${macro}")
% endfor
</%def>

${fn.custom.own_code(code, parameters)}(first + item, ${", ".join(list(dtypes)[: len(parameters)])});
