## Whether `a` ranks strictly above `b`. NaN ranks below every number.
<%def name="outranks(name, T)">
INLINE bool ${name}(const ${T} a, const ${T} b)
{
    return a > b${" || (b != b && a == a)" if T == "float" else ""};
}
</%def>
