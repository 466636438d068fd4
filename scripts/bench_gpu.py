#!/usr/bin/env python3
"""Time exported models beside eager PyTorch on the same card, from arrays to the wanted result as an array.

Each argument is a folder that has Hugging Face's config.json and model*.onnx, one such file, or a .tflite
file, which has no peer. PyTorch runs the config's model with random float32 weights. The error is that of our
result beside ONNX Runtime's, as a share of its scale.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarking import describe, print_header, print_row, seconds, time_in_blocks

import clbackend as clb
from clbackend.api.model import inspected_calls, network_of
from clbackend.cli.inputs import given_or_seeded
from clbackend.ir.values import Array
from clbackend.tolerance import relative_error
from clbackend.tuning.profile import profile
from clbackend.verification.onnx_reference import session_for

Feed = dict[str, Any]
STEPS = 64


class Peer:
    """The config's model in PyTorch, with TF32 off."""

    def __init__(self, folder: Path, kind: str) -> None:
        import torch
        import transformers

        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.torch, self.device = torch, "cuda" if torch.cuda.is_available() else "cpu"
        suffix = {"encoder": "", "vision": "ForImageClassification", "decoder": "ForCausalLM"}[kind]
        config = transformers.AutoConfig.from_pretrained(folder)
        self.model = getattr(transformers, f"AutoModel{suffix}").from_config(config)
        self.model.float().eval().to(self.device)

    def tensors(self, feed: Feed) -> Feed:
        return {name: self.torch.from_numpy(it).to(self.device) for name, it in feed.items()}

    def run(self, feed: Feed) -> Array:
        return self.model(**self.tensors(feed))[0].cpu().numpy()

    def graph(self, feed: Feed) -> Callable[[], Array]:
        """The mask, all ones, is left out: transformers would read it on the host, which no graph can."""
        feed = {name: it for name, it in feed.items() if name != "attention_mask"}
        cuda, inputs = self.torch.cuda, self.tensors(feed)
        self.model(**inputs)
        with cuda.graph(graph := cuda.CUDAGraph()):
            result = self.model(**inputs)[0]

        def replay() -> Array:
            for name, it in feed.items():
                inputs[name].copy_(self.torch.from_numpy(it))
            graph.replay()
            return result.cpu().numpy()

        return replay

    def decode(self, feed: Feed, cache: Any) -> tuple[Array, Any]:
        outputs = self.model(**self.tensors(feed), past_key_values=cache, use_cache=True)
        return outputs.logits[:, -1:].cpu().numpy(), outputs.past_key_values


class Bench:
    """The cases of one file."""

    def __init__(self, path: Path, model: clb.Model, options: argparse.Namespace) -> None:
        self.path, self.model, self.options = path, model, options
        self.names = [it.name for it in model.inputs]
        self.caches = [it for it in model.inputs if it.name.startswith("past_key_values")]
        self.peer = self.reference = None
        if path.suffix == ".onnx":
            self.config = json.loads((path.parent / "config.json").read_text())
            self.kind = "decoder" if self.caches else "encoder" if "input_ids" in self.names else "vision"
            self.reference = session_for(path.read_bytes(), path)
            if not options.no_torch:
                self.peer = attempt(f"PyTorch for {path}", partial(Peer, path.parent, self.kind))

    def cases(self) -> Iterator[tuple[str, Callable[[str], None]]]:
        if self.reference is None:
            yield "as stored", self.stored
        elif self.kind == "vision":
            for batch in (1, 32):
                pictures = np.random.default_rng(0).normal(size=(batch, 3, 224, 224)).astype(np.float32)
                yield f"batch {batch}", partial(self.fixed, {self.names[0]: pictures})
        elif self.kind == "encoder":
            for batch, length in ((1, 16), (1, 96), (1, 384), (32, 256)):
                yield f"{batch}x{length} tokens", partial(self.fixed, self.tokens(batch, length))
        else:
            yield from ((f"prompt of {length}", partial(self.prompt, length)) for length in (18, 256))
            yield from ((f"step after {length}", partial(self.steps, length, True)) for length in (18, 256))
            yield "step after 100, caches as arrays", partial(self.steps, 100, False)

    def tokens(self, batch: int, length: int, past: int = 0) -> Feed:
        feed = {
            "input_ids": np.random.default_rng(past).integers(
                self.config["vocab_size"], size=(batch, length)
            ),
            "attention_mask": np.ones((batch, past + length), np.int64),
            "token_type_ids": np.zeros((batch, length), np.int64),
            "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        }
        return {name: it for name, it in feed.items() if name in self.names}

    def stored(self, case: str) -> None:
        arrays = given_or_seeded([], network_of(self.model))
        self.report(case, None, self.timed({"ours": partial(self.model, *arrays)}))

    def fixed(self, feed: Feed, case: str) -> None:
        error = relative_error(self.model(feed)[0], self.reference.run(None, feed)[0])
        runs = {"ours": partial(self.model, feed)}
        if self.peer:
            runs["eager"] = partial(self.peer.run, feed)
            if self.peer.device == "cuda" and (graph := attempt("the graph", partial(self.peer.graph, feed))):
                runs["graph"] = graph
        self.report(case, error, self.timed(runs))

    def decode(self, on_device: bool, feed: Feed, caches: Feed | None) -> tuple[Array, Feed]:
        """The last token's logits, and the next step's caches."""
        if on_device and caches is None:
            feed = feed | {"input_ids": clb.tensor(feed["input_ids"], context=self.model.context)}
        logits, *presents = self.model(feed | (caches or self.no_caches()))
        if logits.shape[1] > 1:
            logits = (
                clb.slice(logits, (0, logits.shape[1] - 1, 0), (1, 1, -1)) if on_device else logits[:, -1:]
            )
        return np.asarray(logits), {port.name: it for port, it in zip(self.caches, presents, strict=True)}

    def no_caches(self) -> Feed:
        return {it.name: np.zeros((1, it.shape[1], 0, it.shape[3]), it.dtype) for it in self.caches}

    def decoding_error(self, on_device: bool, feed: Feed, caches: Feed | None) -> float:
        arrays = {name: np.asarray(it) for name, it in (caches or self.no_caches()).items()}
        expected = self.reference.run(None, feed | arrays)[0][:, -1:]
        return relative_error(self.decode(on_device, feed, caches)[0], expected)

    def prompt(self, length: int, case: str) -> None:
        feed = self.tokens(1, length)
        runs = {"ours": partial(self.decode, True, feed, None)}
        if self.peer:
            runs["eager"] = partial(self.peer.decode, feed, None)
        self.report(case, self.decoding_error(True, feed, None), self.timed(runs))

    def steps(self, length: int, on_device: bool, case: str) -> None:
        """The second time, each length has its plan already."""
        prompt = self.tokens(1, length)
        feeds = [self.tokens(1, 1, length + step) for step in range(STEPS)]
        error = self.decoding_error(on_device, feeds[0], self.decode(on_device, prompt, None)[1])
        decoders = {"ours": partial(self.decode, on_device)}
        if self.peer and on_device:
            decoders["eager"] = self.peer.decode
        for remark in ("new lengths", "again"):
            times = {name: step_times(decode, prompt, feeds) for name, decode in decoders.items()}
            self.report(f"{case}, {remark}", error, times, lists_kernels=remark == "again" and on_device)

    def timed(self, runs: dict[str, Callable[[], object]]) -> dict[str, list[float]]:
        return time_in_blocks(runs, self.options.rounds, 0.2)

    def report(
        self, case: str, error: float | None, times: dict[str, list[float]], lists_kernels: bool = True
    ) -> None:
        medians = {name: f"{statistics.median(it) * 1e3:.3f}" for name, it in times.items()}
        columns = [medians.get(it, "") for it in ("ours", "eager", "graph")]
        print_row(case, "" if error is None else f"{error:.0e}", len(self.model.plan()), *columns)
        if self.options.kernels and lists_kernels:
            print_costliest(self.model, self.options.kernels)


def step_times(decode: Callable[..., tuple[Array, Any]], prompt: Feed, feeds: list[Feed]) -> list[float]:
    _, caches = decode(prompt, None)
    clock = [time.perf_counter()]
    for feed in feeds:
        _, caches = decode(feed, caches)
        clock.append(time.perf_counter())
    return np.diff(clock).tolist()


def print_costliest(model: clb.Model, count: int) -> None:
    """By the device's clock, with equal kernels that give equal outputs added up."""
    groups = defaultdict(list)
    for call in inspected_calls(model):
        for it in profile(call, 3):
            groups[it.step.name, " ".join(map(str, it.outputs))].append(it.seconds * 1e6)
    print(f"{sum(map(sum, groups.values())):12.1f} us in kernels")
    for (kernel, outputs), times in sorted(groups.items(), key=lambda it: -sum(it[1]))[:count]:
        print(
            f"{sum(times):12.1f} us = {len(times):3} x {statistics.mean(times):8.1f}  {kernel} -> {outputs}"
        )


failures: list[str] = []


def attempt(name: str, action: Callable[[], Any]) -> Any:
    try:
        return action()
    except Exception:
        failures.append(name)
        print(f"{name} failed: {traceback.format_exc(-4)}", flush=True)
        return None


def measure(path: Path, options: argparse.Namespace) -> None:
    with clb.Context() as context:  # Its own, since a driver may give up a context after a failure.
        loaded: list[clb.Model] = []
        took = seconds(lambda: loaded.append(clb.load(path, context=context, precision=options.precision)))
        print(f"\n{path}: loaded in {took:.1f} s on {describe(context)}")
        bench = Bench(path, loaded[0], options)
        print_header("Case", "Error", "Launches", "Ours, ms", "PyTorch, ms", "As a CUDA graph, ms")
        for case, run in bench.cases():
            if options.only in case:
                attempt(f"{path}, {case}", partial(run, case))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases whose names have this")
    parser.add_argument("--kernels", type=int, default=0, metavar="N", help="list the N costliest kernels")
    parser.add_argument("--no-torch", action="store_true", help="leave PyTorch out")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for given in options.paths:
        for path in sorted(given.glob("model*.onnx")) if given.is_dir() else [given]:
            attempt(str(path), partial(measure, path, options))
    sys.exit(f"failed: {'; '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
