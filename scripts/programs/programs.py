"""Programs as their packages' users write them, which know nothing of clbackend. compare.py runs them.

    python programs.py NAME ANSWERS.npz

Models are kept in the current folder.
"""

import shutil
import sys
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Answers = dict[str, Any]

OPTIMUM = "optimum-onnx==0.1.0 torch==2.13.0 transformers==4.57.6"
PIPER = "piper-tts==1.8.0"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat sleeps on the warm windowsill.",
    "Interest rates rose again this quarter, and the bond markets did not like it at all.",
    "Kittens nap in the sun.",
]
SPOKEN = "The quick brown fox jumps over the lazy dog, and then goes home to sleep."


class Program(NamedTuple):
    run: Callable[[], Answers]
    packages: list[str]
    tolerance: float  # For floats, as a share of the largest.


PROGRAMS: dict[str, Program] = {}


def program(packages: str, tolerance: float = 1e-4) -> Callable[[Callable[[], Answers]], None]:
    def register(run: Callable[[], Answers]) -> None:
        name = run.__name__.removeprefix("run_").replace("_", "-")
        PROGRAMS[name] = Program(run, ["onnxruntime==1.32.0", *packages.split()], tolerance)

    return register


def exported(hub_id: str, task: str) -> Path:
    if not (folder := Path(hub_id.partition("/")[2])).exists():
        from optimum.exporters.onnx import main_export

        main_export(hub_id, "exporting", task=task, do_validation=False, library_name="transformers")
        Path("exporting").rename(folder)
    return folder


def piper_speech() -> np.ndarray:
    """At 22,050 Hz. Without noise, it is the same each time."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")))
    chunks = voice.synthesize(SPOKEN, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return np.concatenate([it.audio_float_array for it in chunks])


def recording() -> Path:
    if not (path := Path("speech.wav")).exists():
        samples = (piper_speech() * 32767).astype("<i2")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 22050, 0, "NONE", ""))
            file.writeframes(samples.tobytes())
    return path


def whisper() -> Path:
    return exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")


def recognizer() -> Any:
    import onnx_asr

    return onnx_asr.load_model("whisper", whisper())


@program("fastembed==0.10.1")
def run_fastembed() -> Answers:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, cache_dir="fastembed")
    return {"embeddings": list(model.embed(SENTENCES, batch_size=2))}


@program(f"sentence-transformers==5.7.0 {OPTIMUM}")
def run_sentence_transformers() -> Answers:
    from sentence_transformers import SentenceTransformer

    # Where the hub has no ONNX file, this exports one, and tries it in a session.
    return {"embeddings": SentenceTransformer(MINILM, backend="onnx").encode(SENTENCES, batch_size=2)}


@program(f"chromadb==1.5.9 {OPTIMUM}")
def run_chromadb() -> Answers:
    import chromadb
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    ONNXMiniLM_L6_V2.DOWNLOAD_PATH = Path("chroma")  # So that it asks no other server for the same model.
    shutil.copytree(exported(MINILM, "feature-extraction"), "chroma/onnx", dirs_exist_ok=True)
    collection = chromadb.Client(chromadb.Settings(anonymized_telemetry=False)).create_collection("sentences")
    collection.add(ids=["cat", "rates", "kittens"], documents=SENTENCES)
    found = collection.query(query_texts=["Where do pets rest?"], n_results=3)
    return {"order": " ".join(found["ids"][0]), "distances": found["distances"]}


@program(OPTIMUM)
def run_optimum_decoder() -> Answers:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    folder = exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    model = ORTModelForCausalLM.from_pretrained(folder, file_name="model.onnx")
    prompts = tokenizer(
        ["The capital of France is", "Once upon a time, in a"], padding=True, return_tensors="pt"
    )
    answers = {}
    for model.use_io_binding in (False, True):
        tokens = model.generate(**prompts, max_new_tokens=16, do_sample=False)
        answers[f"text, use_io_binding={model.use_io_binding}"] = " | ".join(tokenizer.batch_decode(tokens))
    return answers


@program(f"{OPTIMUM} {PIPER}")
def run_optimum_whisper() -> Answers:
    import soundfile
    import soxr
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    folder = whisper()
    processor, model = AutoProcessor.from_pretrained(folder), ORTModelForSpeechSeq2Seq.from_pretrained(folder)
    samples = soxr.resample(*soundfile.read(recording()), 16000)
    tokens = model.generate(**processor(samples, sampling_rate=16000, return_tensors="pt"))
    return {"text": processor.decode(tokens[0], skip_special_tokens=True)}


@program(f"onnx-asr==0.12.0 {OPTIMUM} {PIPER}")
def run_onnx_asr() -> Answers:
    return {"text": recognizer().recognize(recording())}


@program(f"{PIPER} huggingface-hub", tolerance=8e-4)
def run_piper() -> Answers:
    """The tolerance is four times what ONNX Runtime's own samples change by without its optimizer."""
    return {"samples": piper_speech()}


@program(f"kokoro-onnx==0.6.1 onnx-asr==0.12.0 {OPTIMUM}", tolerance=0.02)
def run_kokoro() -> Answers:
    """Its samples cannot be compared: a change of 1e-7 in its weights makes them up to 1.6% more."""
    from huggingface_hub import hf_hub_download
    from kokoro_onnx import Kokoro

    hub_id = "onnx-community/Kokoro-82M-v1.0-ONNX"
    if not (voice := Path("af_heart.bin")).exists():
        shutil.copy(hf_hub_download(hub_id, f"voices/{voice}"), voice)
    np.savez("voices.npz", heart=np.fromfile(voice, np.float32).reshape(-1, 1, 256))
    kokoro = Kokoro(hf_hub_download(hub_id, "onnx/model_quantized.onnx"), "voices.npz")
    samples, rate = kokoro.create(SPOKEN, "heart", trim=False)
    return {
        "words": recognizer().recognize(samples.ravel(), sample_rate=rate),
        "seconds": samples.size / rate,
    }


@program("insightface==2.1")
def run_insightface() -> Answers:
    """On a generated model, with the input and output of its recognizers."""
    import onnx
    from insightface.model_zoo import get_model

    weights = np.random.default_rng(0).normal(size=(512, 3, 16, 16)).astype(np.float32)
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        face (float[batch, 3, 112, 112] picture) => (float[batch, 512] features) {
            patches = Conv<strides = [16, 16]>(picture, weights)
            pooled = GlobalMaxPool(patches)
            features = Flatten(pooled)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, "face.onnx")
    face_model = get_model("face.onnx")
    face_model.prepare(ctx_id=-1)
    return {
        "features": face_model.get_feat(
            np.random.default_rng(1).integers(256, size=(112, 112, 3), dtype="u1")
        )
    }


@program("tensorflow-cpu==2.22.1")
def run_tensorflow() -> Answers:
    import tensorflow as tf

    tf.keras.utils.set_random_seed(0)
    layers = tf.keras.layers
    network = tf.keras.Sequential(
        [
            layers.Input((16, 16, 3)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.Flatten(),
            layers.Dense(10),
        ]
    )
    interpreter = tf.lite.Interpreter(
        model_content=tf.lite.TFLiteConverter.from_keras_model(network).convert(),
        experimental_op_resolver_type=tf.lite.experimental.OpResolverType.AUTO,
    )
    interpreter.allocate_tensors()
    picture = np.random.default_rng(0).random((1, 16, 16, 3), np.float32)
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], picture)
    interpreter.invoke()
    return {"scores": interpreter.get_tensor(interpreter.get_output_details()[0]["index"])}


if __name__ == "__main__":
    np.savez(sys.argv[2], **PROGRAMS[sys.argv[1]].run())
