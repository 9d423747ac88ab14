"""Small decoders, with their caches written in each of the ways that exporters have."""

import numpy as np
import onnx
from graphs import Graph, data, microsoft, onnx_runtime, op, weights
from onnx import TensorProto

HEADS, KEY_HEADS, WIDTH, WORDS = 4, 2, 16, 50
SIZE = HEADS * WIDTH
# The size of the cache that never grows, and the most positions of the others.
CAPACITY = 400


def by_head(x, heads):
    return op.Transpose(op.Reshape(x, [0, 0, heads, WIDTH]), perm=[0, 2, 1, 3])


def joined_heads(x):
    return op.Reshape(op.Transpose(x, perm=[0, 2, 1, 3]), [0, 0, SIZE])


def causal_mask(tokens, mask):
    """[batch, 1, new, total], of the keys that each query sees."""
    new, total = op.Gather(op.Shape(tokens), 1), op.Gather(op.Shape(mask), 1)
    queries = op.Unsqueeze(op.Range(op.Sub(total, new), total, 1), [1])
    is_earlier = op.LessOrEqual(op.Range(0, total, 1), queries)
    return op.And(is_earlier, op.Unsqueeze(op.Cast(mask, to=TensorProto.BOOL), [1, 2]))


def concat(tokens, mask):
    """As Optimum and PyTorch write it: shared heads are repeated, and both factors are scaled."""
    bias = op.Where(causal_mask(tokens, mask), 0.0, float(np.finfo("float32").min))

    def repeated(x):
        copies = op.Expand(op.Unsqueeze(x, [2]), [1, 1, HEADS // KEY_HEADS, 1, 1])
        return op.Reshape(copies, [0, HEADS, -1, WIDTH])

    def attend(query, fresh, past):
        keys, values = (
            op.Concat(old, by_head(new, KEY_HEADS), axis=2) for old, new in zip(past, fresh, strict=True)
        )
        columns = op.Mul(op.Transpose(repeated(keys), perm=[0, 1, 3, 2]), 0.5)
        scores = op.Add(op.MatMul(op.Mul(by_head(query, HEADS), 0.5), columns), bias)
        return joined_heads(op.MatMul(op.Softmax(scores), repeated(values))), keys, values

    return attend


def group_query(tokens, mask):
    last = op.Cast(op.Sub(op.ReduceSum(mask, [1], keepdims=0), 1), to=TensorProto.INT32)
    total = op.Cast(op.Gather(op.Shape(mask), 1), to=TensorProto.INT32)
    angles = [weights(CAPACITY, WIDTH // 2, between=(-1, 1)) for _ in range(2)]
    settings = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": 1, "outputs": 3}
    return lambda query, fresh, past: microsoft.GroupQueryAttention(
        query, *fresh, *past, last, total, *angles, **settings
    )


def attention(tokens, mask):
    seen = causal_mask(tokens, mask)
    settings = {"q_num_heads": HEADS, "kv_num_heads": KEY_HEADS, "outputs": 3}
    return lambda query, fresh, past: op.Attention(query, *fresh, seen, *past, **settings)


def scatter(tokens, mask):
    lengths = op.ReduceSum(mask, [1], keepdims=0)
    starts = op.Max(op.Sub(lengths, op.Gather(op.Shape(tokens), 1)), 0)

    def attend(query, fresh, past):
        caches = [
            op.TensorScatter(old, by_head(new, KEY_HEADS), starts)
            for old, new in zip(past, fresh, strict=True)
        ]
        mixed = op.Attention(by_head(query, HEADS), *caches, None, None, None, lengths, is_causal=1)
        return joined_heads(mixed), *caches

    return attend


# Each takes the tokens and the mask, and returns one layer's attention: a function from the query, the new
# keys and values, and the old ones, to the result and the two updated caches.
ATTENTIONS = {"concat": concat, "group_query": group_query, "attention": attention, "scatter": scatter}
FORMS = list(ATTENTIONS)


def decoder(form, layers=2, words=WORDS):
    """It takes input_ids, attention_mask and past_key_values.*, and gives logits and present.*."""
    tokens = data("batch", "new", dtype="int64", name="input_ids")
    attend = ATTENTIONS[form](tokens, data("batch", "total", dtype="int64", name="attention_mask"))
    shape = (
        "batch",
        KEY_HEADS,
        CAPACITY if form == "scatter" else "past",
        "width" if form == "group_query" else WIDTH,
    )
    x, outputs = op.Gather(weights(words, SIZE, between=(-1, 1)), tokens), {}
    for layer in range(layers):
        names = [f"{layer}.key", f"{layer}.value"]
        fresh = [op.MatMul(x, weights(SIZE, KEY_HEADS * WIDTH)) for _ in names]
        past = [data(*shape, name=f"past_key_values.{name}") for name in names]
        mixed, *present = attend(op.MatMul(x, weights(SIZE, SIZE)), fresh, past)
        x = op.Add(x, mixed)
        outputs |= {f"present.{name}": cache for name, cache in zip(names, present, strict=True)}
    return with_names({"logits": op.MatMul(x, weights(SIZE, words))} | outputs)


def with_names(outputs):
    """The model whose outputs are the dictionary's values, under its keys."""
    model = Graph(*outputs.values(), opset=24).model
    for port, name in zip(model.graph.output, outputs, strict=True):
        model.graph.node.append(onnx.helper.make_node("Identity", [port.name], [name]))
        port.name = name
    return model


def feeds_for(tokens, seen=0):
    tokens = np.array([tokens])
    return {"input_ids": tokens, "attention_mask": np.ones((1, seen + tokens.size), "int64")}


class PlainStream:
    """What a stream stands for: runs that are fed their caches, and return them."""

    def __init__(self, run, form, layers=2):
        self._run, self._form = run, form
        self._names = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
        self.state = None

    def run(self, feeds):
        shape = (len(feeds["input_ids"]), KEY_HEADS, CAPACITY if self._form == "scatter" else 0, WIDTH)
        state = self.state or {f"past_key_values.{name}": np.zeros(shape, "float32") for name in self._names}
        logits, *caches = self._run(feeds | state)
        self.state = dict(zip(state, caches, strict=True))
        return {"logits": logits}

    def truncate(self, length):
        def cut(cache):
            if self._form == "scatter":
                return np.where(np.arange(CAPACITY)[:, None] < length, cache, 0)
            return cache[:, :, :length]

        self.state = {name: cut(cache) for name, cache in self.state.items()}


def greedy_tokens(form, prompt, count, **options):
    """Those that ONNX Runtime adds to the prompt."""
    stream, text, seen = PlainStream(onnx_runtime(decoder(form, **options)), form), list(prompt), 0
    for _ in range(count):
        logits, seen = stream.run(feeds_for(text[seen:], seen))["logits"], len(text)
        text.append(int(logits[0, -1].argmax()))
    return text[len(prompt) :]
