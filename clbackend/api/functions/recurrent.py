"""Eager recurrent operators. Each leaves the given state as it is, and returns the output and the new state.

Float input with int8 weights is quantized on the fly, with a zero point if `asymmetric_quantize_inputs`.
It also takes uint8 weights, whose bytes are read as int8, as in the first hybrid models.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clbackend import arguments
from clbackend.api.eager import TensorLike, call_many
from clbackend.api.tensor import Tensor
from clbackend.errors import QuantizationError, ShapeError
from clbackend.ir.quant import Quant
from clbackend.ir.values import UINT8
from clbackend.ops.operator import Operator
from clbackend.ops.recurrent.bidirectional import Bidirectional
from clbackend.ops.recurrent.gates import GATES, PEEPING_GATES
from clbackend.ops.recurrent.gru import GRU
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.lstm_basic import BasicLSTMByGate
from clbackend.ops.recurrent.lstm_narrow import ProductQuants
from clbackend.ops.recurrent.rnn import RNN
from clbackend.ops.recurrent.svdf import SVDF

_PerGate = Sequence[TensorLike]
_Both = Sequence[Any]  # The forward layer's operand, and the backward one's.
_Outs = Sequence[Tensor] | None


def rnn(
    x: TensorLike,
    weights: TensorLike,
    recurrent_weights: TensorLike,
    bias: TensorLike,
    state: TensorLike,
    *,
    activation: str | None = "tanh",
    asymmetric_quantize_inputs: bool = False,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """One step on [batch, depth]: `activation(x @ weights.T + state @ recurrent_weights.T + bias)`."""
    operator = RNN(**_options(activation, asymmetric_quantize_inputs))
    return call_many(operator, _required(operator, x, weights, recurrent_weights, bias, state), out)


def unidirectional_sequence_rnn(
    x: TensorLike,
    weights: TensorLike,
    recurrent_weights: TensorLike,
    bias: TensorLike,
    state: TensorLike,
    *,
    time_major: bool = False,
    activation: str | None = "tanh",
    asymmetric_quantize_inputs: bool = False,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """`rnn` over [batch, time, depth], or over [time, batch, depth] if `time_major`."""
    operator = RNN(**_options(activation, asymmetric_quantize_inputs, bool(time_major)))
    return call_many(operator, _required(operator, x, weights, recurrent_weights, bias, state), out)


def lstm(
    x: TensorLike,
    weights: _PerGate,
    recurrent_weights: _PerGate,
    biases: _PerGate,
    output_state: TensorLike,
    cell_state: TensorLike,
    *,
    peephole_weights: _PerGate | None = None,
    layer_norm_weights: _PerGate | None = None,
    projection_weights: TensorLike | None = None,
    projection_bias: TensorLike | None = None,
    activation: str | None = "tanh",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    asymmetric_quantize_inputs: bool = False,
    gate_quants: Sequence[Quant | None] | None = None,
    hidden_quant: Quant | None = None,
    product_quants: Sequence[tuple[Quant, Quant] | None] | None = None,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """One step on [batch, depth]. Operands and options are those of `unidirectional_sequence_lstm`.

    For int8 input, `product_quants` select the 8x8->8 form. Each gate has a pair, which describes its int8
    products with the input and with the state.

    uint8 input runs the basic kernel, which has all four gates and no options, and one `Quant` for all
    weights. The input and the output state have `Quant(2**-7, 128)`, and the int16 cell `Quant(2**-11)`.
    """
    options = _options(activation, asymmetric_quantize_inputs) | {"product_quants": _pairs(product_quants)}
    kind = BasicLSTMByGate if getattr(x, "dtype", None) == UINT8 else LSTM
    operator = _lstm(kind, options, cell_clip, proj_clip, gate_quants, hidden_quant)
    gates = weights, recurrent_weights, peephole_weights, biases, layer_norm_weights
    operands = _lstm_operands(
        operator, gates, (projection_weights, projection_bias), (output_state, cell_state)
    )
    return call_many(operator, (*_required(operator, x), *operands), out)


def unidirectional_sequence_lstm(
    x: TensorLike,
    weights: _PerGate,
    recurrent_weights: _PerGate,
    biases: _PerGate,
    output_state: TensorLike,
    cell_state: TensorLike,
    *,
    time_major: bool = False,
    peephole_weights: _PerGate | None = None,
    layer_norm_weights: _PerGate | None = None,
    projection_weights: TensorLike | None = None,
    projection_bias: TensorLike | None = None,
    activation: str | None = "tanh",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    asymmetric_quantize_inputs: bool = False,
    gate_quants: Sequence[Quant | None] | None = None,
    hidden_quant: Quant | None = None,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """An LSTM over [batch, time, depth], or over [time, batch, depth] if `time_major`.

    Weights and biases are lists for the input, forget, cell and output gate. With None for the input gate, it
    is coupled to the forget gate. Returns the output, the output state and the cell state.

    `peephole_weights` are for the input, forget and output gate, and `layer_norm_weights` for all four. A
    clip of 0 means none. For int8 input, `gate_quants` describe the four gates before layer normalization,
    and `hidden_quant` the output before projection. For float input, a gate's recurrent weights may be a
    float vector, the diagonal of its matrix.
    """
    options = _options(activation, asymmetric_quantize_inputs, bool(time_major))
    operator = _lstm(LSTM, options, cell_clip, proj_clip, gate_quants, hidden_quant)
    gates = weights, recurrent_weights, peephole_weights, biases, layer_norm_weights
    operands = _lstm_operands(
        operator, gates, (projection_weights, projection_bias), (output_state, cell_state)
    )
    return call_many(operator, (*_required(operator, x), *operands), out)


def bidirectional_sequence_rnn(
    x: TensorLike,
    weights: _Both,
    recurrent_weights: _Both,
    bias: _Both,
    state: _Both,
    *,
    aux_input: TensorLike | None = None,
    aux_weights: _Both | None = None,
    time_major: bool = False,
    merge_outputs: bool = False,
    activation: str | None = "tanh",
    asymmetric_quantize_inputs: bool = False,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """`unidirectional_sequence_rnn` forward and backward in time. Each operand is a pair, one for each.

    Returns both outputs, or with `merge_outputs` one that has them side by side, and then both states.
    `aux_input` times `aux_weights` is added to each layer's sums. Without those weights, the backward layer
    reads `aux_input` in place of `x`.
    """
    layer = RNN(**_options(activation, asymmetric_quantize_inputs, bool(time_major)))
    operator = Bidirectional(layer, bool(merge_outputs))
    inputs = [*_required(operator, x), aux_input]
    for *operands, aux in _by_direction(operator, weights, recurrent_weights, bias, state, aux_weights):
        inputs += [*_required(operator, *operands), aux]
    return call_many(operator, inputs, out)


def bidirectional_sequence_lstm(
    x: TensorLike,
    weights: _Both,
    recurrent_weights: _Both,
    biases: _Both,
    output_state: _Both,
    cell_state: _Both,
    *,
    peephole_weights: _Both | None = None,
    projection_weights: _Both | None = None,
    projection_bias: _Both | None = None,
    aux_input: TensorLike | None = None,
    aux_weights: _Both | None = None,
    time_major: bool = False,
    merge_outputs: bool = False,
    activation: str | None = "tanh",
    cell_clip: float = 0.0,
    proj_clip: float = 0.0,
    asymmetric_quantize_inputs: bool = False,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """As `bidirectional_sequence_rnn`, with pairs of the operands of a float `unidirectional_sequence_lstm`.

    After the outputs come the forward layer's output state and cell state, and then the backward one's.
    """
    options = _options(activation, asymmetric_quantize_inputs, bool(time_major))
    operator = Bidirectional(_lstm(LSTM, options, cell_clip, proj_clip, None, None), bool(merge_outputs))
    inputs = [*_required(operator, x), aux_input]
    for gates, projection, states, (aux,) in zip(
        _by_direction(operator, weights, recurrent_weights, peephole_weights, biases, None),
        _by_direction(operator, projection_weights, projection_bias),
        _by_direction(operator, output_state, cell_state),
        _by_direction(operator, aux_weights),
        strict=True,
    ):
        inputs += [*_lstm_operands(operator, gates, projection, states), *_per_gate("aux_weights", aux)]
    return call_many(operator, inputs, out)


def gru(
    x: TensorLike,
    weights: TensorLike,
    recurrent_weights: TensorLike,
    bias: TensorLike | None,
    recurrent_bias: TensorLike | None,
    state: TensorLike,
    *,
    time_major: bool = False,
    activation: str | None = "tanh",
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """A float GRU over [batch, time, depth], or over [time, batch, depth] if `time_major`.

    Weights and biases stack the rows of the update gate, the reset gate and the candidate, in that order.
    The reset gate applies after the recurrent weights and bias, as it does by default in Keras.
    """
    operator = GRU(**_options(activation, False, bool(time_major)))
    x, weights, recurrent_weights, state = _required(operator, x, weights, recurrent_weights, state)
    return call_many(operator, (x, weights, recurrent_weights, bias, recurrent_bias, state), out)


def svdf(
    x: TensorLike,
    feature_weights: TensorLike,
    time_weights: TensorLike,
    bias: TensorLike | None,
    state: TensorLike,
    *,
    rank: int = 1,
    activation: str | None = None,
    asymmetric_quantize_inputs: bool = False,
    out_quant: Quant | None = None,
    out: _Outs = None,
) -> tuple[Tensor, ...]:
    """One step on [batch, depth], with weights of shape [filters, depth] and [filters, memory].

    `state` is [batch, filters * memory]. Each of the `filters // rank` outputs sums `rank` adjacent filters.
    For int8 input, the time weights and the state are int16, and the bias is int32.
    """
    options = _options(activation, asymmetric_quantize_inputs)
    operator = SVDF(rank=arguments.integer("svdf", "rank", rank), out_quant=out_quant, **options)
    *operands, state = _required(operator, x, feature_weights, time_weights, state)
    return call_many(operator, (*operands, bias, state), out)


def _by_direction(operator: Operator, *operands: _Both | None) -> list[list[Any]]:
    if not all(it is None or (isinstance(it, list | tuple) and len(it) == 2) for it in operands):
        raise ShapeError(f"{operator.name}: each operand of its layers must be a pair (forward, backward)")
    return [[None if it is None else it[direction] for it in operands] for direction in range(2)]


def _lstm(
    kind: type[LSTM],
    options: dict[str, Any],
    cell_clip: float,
    proj_clip: float,
    gate_quants: Sequence[Quant | None] | None,
    hidden_quant: Quant | None,
) -> LSTM:
    quants = _per_gate("gate_quants", gate_quants)
    if not all(it is None or isinstance(it, Quant) for it in (*quants, hidden_quant)):
        raise QuantizationError("lstm: gate_quants and hidden_quant take clb.Quant objects")
    return kind(
        cell_clip=arguments.real("lstm", "cell_clip", cell_clip),
        proj_clip=arguments.real("lstm", "proj_clip", proj_clip),
        gate_quants=quants,
        hidden_quant=hidden_quant,
        **options,
    )


def _pairs(product_quants: Sequence[Any] | None) -> tuple[ProductQuants, ...]:
    if product_quants is None:
        return ()
    pairs: list[ProductQuants] = []
    for pair in _per_gate("product_quants", product_quants):
        match pair:
            case None:
                pairs.append((None, None))
            case (Quant() as of_input, Quant() as of_state):
                pairs.append((of_input, of_state))
            case _:
                raise QuantizationError(
                    f"lstm: product_quants takes pairs of clb.Quant objects, not {pair!r}"
                )
    return tuple(pairs)


def _lstm_operands(
    operator: Operator,
    gates: Sequence[_PerGate | None],
    projection: Sequence[TensorLike | None],
    states: Sequence[TensorLike],
) -> tuple[TensorLike | None, ...]:
    """All but the input, in the schema's order."""
    weights, recurrent_weights, peephole_weights, biases, layer_norm_weights = gates
    per_gate = (
        *_per_gate("weights", weights),
        *_per_gate("recurrent_weights", recurrent_weights),
        *_per_gate("peephole_weights", peephole_weights, len(PEEPING_GATES)),
        *_per_gate("biases", biases),
    )
    norms = _per_gate("layer_norm_weights", layer_norm_weights)
    return *per_gate, *projection, *_required(operator, *states), *norms


def _options(activation: str | None, asymmetric: bool, time_major: bool | None = None) -> dict[str, Any]:
    """`time_major` is None for a single step."""
    return {
        "is_sequence": time_major is not None,
        "time_major": time_major is not False,
        "activation": activation,
        "asymmetric_quantize_inputs": bool(asymmetric),
        "returns_state": True,
    }


def _per_gate(name: str, given: Sequence[Any] | None, count: int = len(GATES)) -> tuple[Any, ...]:
    if given is None:
        return (None,) * count
    if not isinstance(given, list | tuple) or len(given) != count:
        raise ShapeError(f"lstm: {name} must be a list with an entry for each of {count} gates")
    return tuple(given)


def _required(operator: Operator, *operands: TensorLike) -> tuple[TensorLike, ...]:
    if any(it is None for it in operands):
        raise ShapeError(f"{operator.name}: None was given for an operand that is not optional")
    return operands
