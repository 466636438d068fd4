"""examples/chat.py, on a decoder of one head that has an export's inputs and outputs."""

import numpy as np

import clbackend as clb
from examples.chat import Conversation
from tests.support.onnx_models import OnnxGraph, oracle

WORDS, WIDTH = 24, 8


def decoder():
    graph = OnnxGraph()
    ids, positions = (graph.input([1, "new"], np.int64, name) for name in ("input_ids", "position_ids"))
    words, places = (graph.rng.standard_normal((rows, WIDTH), np.float32) for rows in (WORDS, 64))
    x = graph("Add", graph("Gather", words, ids), graph("Gather", places, positions))
    x = graph("Unsqueeze", x, np.int64([1]))
    keys = graph("Concat", graph.input([1, 1, "past", WIDTH], name="past_key_values.0.key"), x, axis=2)
    weights = graph("Softmax", graph("MatMul", graph("Neg", x), graph("Transpose", keys, perm=[0, 1, 3, 2])))
    mixed = graph("Squeeze", graph("MatMul", weights, keys), np.int64([1]))
    model = graph.output(graph("MatMul", mixed, words.T), graph("Identity", keys)).model()
    for node, output, name in zip(
        model.graph.node[-2:], model.graph.output, ("logits", "present.0.key"), strict=True
    ):
        node.output[0] = output.name = name
    return model.SerializeToString()


def test_each_token_is_the_one_that_follows_the_whole_conversation():
    content = decoder()
    session, conversation, history = oracle(content), Conversation(clb.load(content)), []

    def next_token():
        feed = {"input_ids": [history], "position_ids": [list(range(len(history)))]}
        past = {"past_key_values.0.key": np.zeros((1, 1, 0, WIDTH), np.float32)}
        return int(session.run(["logits"], feed | past)[0][0, -1].argmax())

    history += [3, 1, 4]
    end = WORDS - 1
    for token in conversation.reply([3, 1, 4], end, limit=5):
        assert token == next_token()
        history.append(token)
    history += [end, 2, 7]
    assert len(history) == 11  # The limit has cut it short.
    end = next_token()
    assert list(conversation.reply([2, 7], end)) == []
    history += [end, 5]
    assert next(conversation.reply([5], -1)) == next_token()
    assert all(isinstance(it, clb.Tensor) and it.shape[2] == 13 for it in conversation._cache.values())
