"""Write small .tflite and .circle models for tests.

    model = ModelBuilder()
    x = model.input((1, 4), np.float32)
    y = model.tensor((1, 4), np.float32)
    model.op("LEAKY_RELU", [x], [y], alpha=0.1)
    model.output(y)
    content = model.build()

Operators need not be connected. Prefer many in one model: a program costs more to compile than to run.
"""

import importlib
from types import SimpleNamespace

import flatbuffers
import numpy as np

from clbackend.ir.dtypes import packed
from clbackend.ir.quant import scales_of, zero_points_of

_IDENTIFIERS = {"tflite": b"TFL3", "circle": b"CIR0"}
_LARGEST_BYTE_CODE = 127
_CIRCLE_FIELDS = {"adj_x": "adjoint_lhs", "adj_y": "adjoint_rhs"}
_LEAST_VERSIONS = {"BROADCAST_TO": 2}  # LiteRT has no kernel for earlier ones.

# Every other options table is spelled like its operator.
_SHARED_OPTIONS = {
    "L2NormOptions": ("L2_NORMALIZATION",),
    "MaximumMinimumOptions": ("MAXIMUM", "MINIMUM"),
    "Pool2DOptions": ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"),
    "ReducerOptions": ("MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"),
    "SequenceRNNOptions": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
}
_ENUMERATIONS = {
    "fused_activation_function": "ActivationFunctionType",
    "idx_out_type": "TensorType",
    "in_data_type": "TensorType",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "out_data_type": "TensorType",
    "out_type": "TensorType",
    "output_type": "TensorType",
    "padding": "Padding",
    "quantized_bias_type": "TensorType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}


def object_api(format):
    """The schema's enumerations and mutable tables (`TensorT`...), as attributes of one object."""
    if format == "tflite":
        return importlib.import_module("ai_edge_litert.schema_py_generated")
    modules = vars(importlib.import_module("circle_schema").circle)
    return SimpleNamespace(
        **{
            name: getattr(module, name)
            for stem, module in modules.items()
            for name in (stem, f"{stem}T")
            if hasattr(module, name)
        }
    )


def _filled(table, **fields):
    for field, value in fields.items():
        first, *rest = field.split("_")
        attribute = first + "".join(word.capitalize() for word in rest)
        if not hasattr(table, attribute):
            raise TypeError(f"{type(table).__name__} has no field {field}, only {list(vars(table))}")
        setattr(table, attribute, value)
    return table


class SubgraphBuilder:
    """One subgraph. Methods that add a tensor return its index; `table` is there for deliberate damage.

    A dtype is NumPy's, or the schema's name in capitals: "STRING".
    """

    def __init__(self, schema, model, name):
        self.schema, self.model = schema, model
        self.index = len(model.subgraphs)
        self.table = _filled(schema.SubGraphT(), name=name, tensors=[], inputs=[], outputs=[], operators=[])
        model.subgraphs.append(self.table)

    def tensor(self, shape, dtype, quant=None, name=None):
        index = len(self.table.tensors)
        tensor = _filled(
            self.schema.TensorT(),
            name=f"tensor{index}" if name is None else name,
            shape=[int(length) for length in shape],
            type=self._enumerated("TensorType", dtype),
            has_rank=True,
        )
        if quant is not None:
            tensor.quantization = _filled(
                self.schema.QuantizationParametersT(),
                scale=scales_of(quant).tolist(),
                zero_point=zero_points_of(quant).tolist(),
                quantized_dimension=0 if quant.axis is None else quant.axis % len(shape),
            )
        self.table.tensors.append(tensor)
        return index

    def input(self, shape, dtype, quant=None, name=None, signature=None):
        """`signature` is the shape with -1 for each length that may change."""
        index = self.tensor(shape, dtype, quant, name)
        self.table.tensors[index].shapeSignature = None if signature is None else list(signature)
        self.table.inputs.append(index)
        return index

    def constant(self, array, quant=None, name=None):
        """Python's integers and floats become int32 and float32; NumPy's keep their type."""
        if not isinstance(array, np.ndarray | np.generic):
            array = np.array(array)
            array = array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))
        index = self.tensor(array.shape, array.dtype, quant, name)
        self.table.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(_filled(self.schema.BufferT(), data=packed(array)))
        return index

    def blockwise(self, array, scales, name=None):
        """A constant with one of the float16 `scales` for each block of its last axis."""
        index = self.constant(array, name=name)
        details = self.schema.BlockwiseQuantizationT()
        _filled(details, scales=self.constant(scales), zero_points=-1, block_size=array.size // scales.size)
        self.table.tensors[index].quantization = _filled(
            self.schema.QuantizationParametersT(),
            details_type=self.schema.QuantizationDetails.BlockwiseQuantization,
            details=details,
        )
        return index

    def variable(self, shape, dtype, quant=None, name=None):
        index = self.tensor(shape, dtype, quant, name)
        self.table.tensors[index].isVariable = True
        return index

    def resource(self, name=None):
        """The handle that VAR_HANDLE produces."""
        return self.tensor((), "RESOURCE", name=name)

    def output(self, *indices):
        self.table.outputs.extend(indices)

    def op(self, name, /, inputs, outputs, *, intermediates=(), custom_options=None, **options):
        """Append an operator and return its table. Options left out keep the schema's default (strides: 0).

        Enumerations take their number or name (`padding="VALID"`), and tensor types also a dtype.
        `custom_options` is bytes, or a dict to be written as a FlexBuffer.
        """
        operator = _filled(
            self.schema.OperatorT(),
            opcode_index=self._opcode_index(name),
            inputs=[-1 if index is None else index for index in inputs],
            outputs=list(outputs),
            intermediates=list(intermediates) or None,
        )
        if isinstance(custom_options, dict):
            custom_options = importlib.import_module("flatbuffers.flexbuffers").Dumps(custom_options)
        if custom_options is not None:
            operator.customOptions = np.frombuffer(bytes(custom_options), np.uint8)
        self._set_options(operator, name, options)
        self.table.operators.append(operator)
        return operator

    def signature(self, name, inputs, outputs):
        """Export this subgraph under `name`; `inputs` and `outputs` map names to tensor indices."""
        inputs, outputs = (
            [_filled(self.schema.TensorMapT(), name=key, tensor_index=index) for key, index in side.items()]
            for side in (inputs, outputs)
        )
        fields = {"signature_key": name, "subgraph_index": self.index, "inputs": inputs, "outputs": outputs}
        self.model.signatureDefs.append(_filled(self.schema.SignatureDefT(), **fields))

    def _opcode_index(self, name):
        builtins = self.schema.BuiltinOperator
        code = getattr(builtins, name, builtins.CUSTOM)
        custom_code = name if code == builtins.CUSTOM else None
        for index, opcode in enumerate(self.model.operatorCodes):
            if (opcode.builtinCode, opcode.customCode) == (code, custom_code):
                return index
        opcode = _filled(self.schema.OperatorCodeT(), builtin_code=code, custom_code=custom_code)
        opcode.version = _LEAST_VERSIONS.get(name, 1)
        opcode.deprecatedBuiltinCode = min(code, _LARGEST_BYTE_CODE)
        self.model.operatorCodes.append(opcode)
        return len(self.model.operatorCodes) - 1

    def _set_options(self, operator, name, options):
        shared = (table for table, operators in _SHARED_OPTIONS.items() if name in operators)
        wanted = next(shared, name.replace("_", "") + "Options").lower()
        values = {
            field: self._enumerated(_ENUMERATIONS[field], value) if field in _ENUMERATIONS else value
            for field, value in options.items()
        }
        if hasattr(self.schema.BuiltinOperator, "INSTANCE_NORM"):  # Only circle has it.
            values = {_CIRCLE_FIELDS.get(field, field): value for field, value in values.items()}
        for union in ("", "2"):
            for table, tag in vars(getattr(self.schema, f"BuiltinOptions{union}")).items():
                if table.lower() == wanted and hasattr(self.schema.BuiltinOperator, name):
                    setattr(operator, f"builtinOptions{union}Type", tag)
                    filled = _filled(getattr(self.schema, f"{table}T")(), **values)
                    setattr(operator, f"builtinOptions{union}", filled)
                    return
        if options:
            raise TypeError(f"{name} takes no options, but got {list(options)}")

    def _enumerated(self, enumeration, value):
        if isinstance(value, int):
            return value
        name = value if isinstance(value, str) else np.dtype(value).name
        return getattr(getattr(self.schema, enumeration), name.upper())


class ModelBuilder(SubgraphBuilder):
    """A model, and at the same time its main subgraph."""

    def __init__(self, format="tflite"):
        self.format = format
        schema = object_api(format)
        model = _filled(schema.ModelT(), version=3, operator_codes=[], subgraphs=[], signature_defs=[])
        model.buffers = [schema.BufferT()]  # Buffer 0 stays empty, for tensors that have no contents.
        super().__init__(schema, model, "main")

    def subgraph(self, name=""):
        """A further subgraph, which options refer to by its `index`."""
        return SubgraphBuilder(self.schema, self.model, name)

    def build(self):
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.model.Pack(builder), _IDENTIFIERS[self.format])
        return bytes(builder.Output())
