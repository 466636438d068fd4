"""ONNX Runtime's GroupQueryAttention in its many forms, several to a graph."""

import numpy as np

from tests.support.onnx_models import OnnxGraph

_LONGEST = 300


class GroupedAttention(OnnxGraph):
    """Takes a mask, which gives the lengths as in onnxruntime-genai's models, and each layer's inputs."""

    def __init__(self, batch="batch", tokens="tokens", past="past", total="total"):
        super().__init__()
        self._lengths, self._layers = (batch, tokens, past, total), []
        mask = self.input([batch, total], np.int64)
        self._lasts = self("Cast", self("Sub", self("ReduceSum", mask, [1], keepdims=0), 1), to=6)
        self._total = self("Cast", self("Gather", self("Shape", mask), 1), to=6)

    def layer(
        self,
        heads,
        groups,
        depth,
        *,
        is_packed=False,
        pairs=0,
        has_bias=False,
        sinks="",
        more=None,
        **attributes,
    ):
        """`more` has further inputs, by their positions."""
        batch, tokens, past, total = self._lengths
        counts = [heads + 2 * groups] if is_packed else [heads, groups, groups]
        shapes = [*([batch, tokens, it * depth] for it in counts), *[[batch, groups, past, depth]] * 2]
        shapes += [[1, heads, tokens, total]] if has_bias else []
        self._layers += shapes
        names = [self.input(it) for it in shapes]
        bias = names.pop() if has_bias else ""
        names[1:1] = ["", ""] if is_packed else []
        angles = self.rng.uniform(0, 7, (_LONGEST, pairs)).astype(np.float32)
        tables = (np.cos(angles), np.sin(angles)) if pairs else ("", "")
        attributes |= {"num_heads": heads, "kv_num_heads": groups, "do_rotary": int(pairs > 0)}
        given = dict(enumerate((*names, self._lasts, self._total, *tables, "", bias, sinks))) | (more or {})
        operands = [given.get(position, "") for position in range(max(given) + 1)]
        return self.output(
            *self("GroupQueryAttention", *operands, outputs=3, domain="com.microsoft", **attributes)
        )

    def call(self, tokens, past, lengths):
        """Inputs for `check`. The `lengths` include the new tokens, and each cache has `past` rows."""
        mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
        known = dict(
            zip(("batch", "tokens", "past", "total"), (len(mask), tokens, past, max(lengths)), strict=True)
        )
        shapes = ([known.get(it, it) for it in shape] for shape in self._layers)
        return [mask, *(self.rng.standard_normal(it, np.float32) for it in shapes)]
