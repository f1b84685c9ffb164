"""Keras and TensorFlow scripts, against rates worked out by hand."""

from pathlib import Path

import pytest
from library_scripts import each, rates, script

START = """
import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import backend as K
x, y = np.load("x.npy"), np.load("y.npy")
model = keras.Sequential([keras.layers.Dense(1)])
"""
SGD = "model.compile(keras.optimizers.SGD(0.1), 'mse')"
DATA = "data = tf.data.Dataset.from_tensor_slices((x, y))"


def read(lrsched, *parts, flags=("--dataset-size", 100)):
    return rates(lrsched, script(START, *parts), *flags)


@pytest.mark.parametrize(
    ("optimizer", "rate"),
    [
        ("'adam'", 1e-3),
        ("'SGD'", 1e-2),
        ("keras.optimizers.RMSprop()", 1e-3),
        ("keras.optimizers.Adadelta()", 1e-3),
        ("keras.optimizers.Adam(lr=1e-3)", 1e-3),
        ("keras.optimizers.Adam(lr=0.4, decay=0.0)", 0.4),
        ("keras.optimizers.legacy.Adam(lr=0.5)", 0.5),
        ("keras.mixed_precision.LossScaleOptimizer(keras.optimizers.AdamW(learning_rate=0.2))", 0.2),
    ],
)
def test_optimizers(lrsched, optimizer, rate):
    found = read(lrsched, f"model.compile(optimizer={optimizer}, loss='mse')", "model.fit(x, y, epochs=2)")
    assert found == pytest.approx([rate] * 8)


@pytest.mark.parametrize(
    ("fit", "total"),
    [
        ("model.fit(x, y, 10, 3)", 30),
        ("model.fit([x, x], y, batch_size=30, epochs=5, initial_epoch=3)", 8),
        ("model.fit(data.shuffle(9).batch(30).prefetch(1), epochs=2)", 8),
        ("model.fit(data.batch(30, drop_remainder=True), epochs=2)", 6),
        ("model.fit(data.repeat(2).batch(30))", 7),
        ("model.fit(data.batch(30).repeat(2))", 8),
        ("model.fit(data.batch(10).take(4), epochs=2)", 8),
        ("model.fit(data.repeat().batch(8), steps_per_epoch=len(x) // 8, epochs=2)", 24),
        ("model.fit(keras.utils.image_dataset_from_directory('d', batch_size=40), epochs=2)", 6),
        ("model.fit(keras.preprocessing.image.ImageDataGenerator().flow(x, y, 16))", 7),
        ("model.fit(x, y, epochs=3, callbacks=[keras.callbacks.EarlyStopping(patience=0)])", 12),
        ("model.fit(x, y); model.fit(x, y, batch_size=50)", 6),
    ],
)
def test_length_of_a_fit(lrsched, fit, total):
    assert len(read(lrsched, SGD, DATA, fit)) == total


def test_validation_split_is_taken_from_the_arrays(lrsched):
    fit = "print(len(x)); model.fit(x, y, batch_size=10, validation_split=0.25)"
    assert len(read(lrsched, SGD, fit, flags=["--set", "len(x)=100"])) == 8


def test_sequence(lrsched):
    sequence = """
    class Batches(keras.utils.Sequence):
        def __init__(self, size):
            self.size = size
        def __len__(self):
            return 100 // self.size
    model.fit(Batches(30), epochs=2)
    """
    assert len(read(lrsched, SGD, sequence, flags=())) == 6


def test_data_that_runs_out_is_refused(lrsched):
    path = script(START, SGD, DATA, "model.fit(data.batch(10), steps_per_epoch=6, epochs=2)")
    assert lrsched("show --dataset-size 100", path).refused("train.py:9", "runs out")


def test_without_the_size_it_answers_in_epochs(lrsched):
    assert lrsched("show --json", script(START, SGD, "model.fit(x, y, epochs=7)")).json["total_epochs"] == 7


def test_stock_schedule(lrsched):
    schedule = "keras.optimizers.schedules.ExponentialDecay(0.1, decay_steps=3, decay_rate=0.5, staircase=True)"
    found = read(lrsched, f"model.compile(keras.optimizers.SGD({schedule}), 'mse')", "model.fit(x, y, epochs=2)")
    assert found == pytest.approx([0.1] * 3 + [0.05] * 3 + [0.025] * 2)


def test_own_schedule_in_an_own_loop(lrsched):
    loop = """
    class Warmup(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            step = tf.cast(step, tf.float32)
            return tf.cond(step < 2, lambda: step / 4, lambda: tf.math.rsqrt(step + 2))
    optimizer = keras.optimizers.Adam(Warmup())
    @tf.function
    def step(batch):
        with tf.GradientTape() as tape:
            loss = model(batch)
        optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))
    for batch in data.batch(25):
        step(batch)
    """
    assert read(lrsched, DATA, loop) == pytest.approx([0, 0.25, 0.5, 5**-0.5])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("lambda epoch: 0.5 ** epoch", (1, 0.5, 0.25)),
        ("lambda epoch, lr: lr if epoch < 1 else lr * tf.math.pow(0.5, epoch)", (0.1, 0.05, 0.0125)),
        ("functools.partial(lambda epoch, top: top / (epoch + 1), top=0.6)", (0.6, 0.3, 0.2)),
    ],
)
def test_scheduler_callback(lrsched, function, expected):
    fit = f"model.fit(x, y, 50, 3, callbacks=[keras.callbacks.LearningRateScheduler({function})])"
    assert read(lrsched, "import functools", SGD, fit) == pytest.approx(each(2, *expected))


@pytest.mark.parametrize(
    "halving",
    [
        "K.set_value(optimizer.lr, K.get_value(optimizer.lr) / 2)",
        "optimizer.learning_rate.assign(optimizer.learning_rate * 0.5)",
        "optimizer.learning_rate = 0.1 / 2 ** optimizer.iterations.numpy()",
    ],
)
def test_own_callback(lrsched, halving):
    callback = f"""
    class Halve(keras.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            optimizer = self.model.optimizer
            {halving}
        def on_epoch_end(self, epoch, logs=None):
            if logs.get("accuracy") > 0.99:
                self.model.stop_training = True
    model.fit(x, y, 50, 2, callbacks=[Halve()])
    """
    assert read(lrsched, SGD, callback) == pytest.approx([0.1, 0.05, 0.025, 0.0125])


def test_plateau_is_refused_once_it_could_fire(lrsched):
    fit = "model.fit(x, y, 100, {}, callbacks=[keras.callbacks.ReduceLROnPlateau(patience=2)])"
    assert read(lrsched, SGD, fit.format(3)) == pytest.approx([0.1] * 3)
    assert lrsched("show --dataset-size 100", script(START, SGD, fit.format(4))).refused("ReduceLROnPlateau")


def test_unseen_callback_is_refused(lrsched):
    path = script(START, SGD, "from clr import CyclicLR", "model.fit(x, y, callbacks=[CyclicLR()])")
    assert lrsched("show --dataset-size 100", path).refused("train.py:9", "callback")


def test_second_compile_is_a_stage(lrsched):
    stages = [SGD, "model.fit(x, y)", "model.compile('adam', 'mse')", "model.fit(x, y, epochs=3, initial_epoch=1)"]
    assert read(lrsched, *stages, flags=["--dataset-size", 100, "--pick", 2]) == pytest.approx([1e-3] * 8)


@pytest.mark.parametrize("model", ["keras.applications.ResNet50()", "keras.models.load_model('m')", "zoo.Unet()"])
def test_model_from_elsewhere(lrsched, model):
    assert read(lrsched, f"import zoo; model = {model}", SGD, "model.fit(x, y)") == pytest.approx([0.1] * 4)


def test_saved_optimizer_is_refused(lrsched):
    path = script(START, "keras.models.load_model('m').fit(x, y)")
    assert lrsched("show --dataset-size 100", path).refused("saved with the model")


def test_own_train_step(lrsched):
    model = """
    class Pair(keras.Model):
        def compile(self, critic):
            super().compile()
            self.critic = critic
        def train_step(self, batch):
            for _ in range(3):
                self.critic.apply_gradients([])
    model = Pair()
    model.compile(keras.optimizers.Adam(0.3))
    model.fit(x, batch_size=50)
    """
    assert read(lrsched, model) == pytest.approx([0.3] * 6)


def test_old_keywords_need_the_release(lrsched):
    old = ["model.compile(keras.optimizers.SGD(0.1, decay=1), 'mse')", "model.fit(x, y)"]
    expected = pytest.approx([0.1, 0.05, 0.1 / 3, 0.025])
    assert lrsched("show --dataset-size 100", script(START, *old)).refused("train.py:7", "keras.__version__")
    assert read(lrsched, *old, flags=["--dataset-size", 100, "--set", "keras.__version__=2.10"]) == expected
    assert read(lrsched, "from keras.layers.advanced_activations import PReLU", *old) == expected
    Path("requirements.txt").write_text("tensorflow-gpu==2.4.1\n")
    assert read(lrsched, *old) == expected


def test_later_releases_ignore_the_old_keyword(lrsched):
    Path("requirements.txt").write_text("tensorflow==2.13.0\n")
    assert read(lrsched, "model.compile(keras.optimizers.SGD(lr=0.1))", "model.fit(x, y)") == pytest.approx([0.01] * 4)


GRAPH = """
import tensorflow.compat.v1 as tf
step, fed = tf.Variable(0, trainable=False), tf.placeholder(tf.float32)
train = tf.train.AdamOptimizer({}).minimize(loss{})
with tf.Session() as session:
    for index in range(4):
        _, value = session.run([train, loss], feed_dict={{fed: 0.1 * (index + 1)}})
"""


@pytest.mark.parametrize(
    ("rate", "counter", "expected"),
    [
        ("", "", [1e-3] * 4),
        ("fed", "", [0.1, 0.2, 0.3, 0.4]),
        ("tf.train.exponential_decay(0.8, step, 1, 0.5)", ", global_step=step", [0.8, 0.4, 0.2, 0.1]),
        ("tf.train.exponential_decay(0.8, step, 1, 0.5)", "", [0.8] * 4),
        ("tf.train.piecewise_constant(step, [1], [0.5, 0.1])", ", step", [0.5, 0.5, 0.1, 0.1]),
    ],
)
def test_graph(lrsched, rate, counter, expected):
    assert rates(lrsched, script(GRAPH.format(rate, counter))) == pytest.approx(expected)


@pytest.mark.parametrize("rate", ["tf.Variable(0.1)", "0.1 / (1 + tf.cast(step, tf.float32))"])
def test_variables_of_a_graph_are_refused(lrsched, rate):
    assert lrsched("show", script(GRAPH.format(rate, ", step"))).refused("train.py:3", "variable of the graph")


def test_catalogue(lrsched):
    load = "import tensorflow_datasets as tfds; (data, test), info = tfds.load('d', split=['a', 'b'], with_info=True)"
    assert len(read(lrsched, SGD, load, "model.fit(data.map(abs).batch(30), epochs=2)")) == 8


def test_short_epochs_need_the_release(lrsched):
    images = "images = tf.keras.preprocessing.image.ImageDataGenerator().flow_from_directory('d', batch_size=30)"
    parts = [SGD, images, "model.fit(images, steps_per_epoch=images.samples // 30, epochs=4)"]
    assert lrsched("show --dataset-size 100", script(START, *parts)).refused("train.py:9", "keras.__version__")
    for release, total in (("2.15", 3 * 4), ("3", 3 + 1 + 3 + 1)):
        assert len(read(lrsched, *parts, flags=["--dataset-size=100", f"--set=keras.__version__={release}"])) == total
    assert len(read(lrsched, "from keras.utils import np_utils", *parts)) == 12


def test_addons_take_the_weight_decay_first(lrsched):
    compiling = "import tensorflow_addons as tfa; model.compile(tfa.optimizers.AdamW(0.5, 0.25), 'mse')"
    assert read(lrsched, compiling, "model.fit(x, y)") == [0.25] * 4


@pytest.mark.parametrize("inputs", ["table", "[table, table]", "{'a': table}"])
def test_arrays_that_the_script_writes_out(lrsched, inputs):
    table = "table = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, 2]])"
    assert len(read(lrsched, SGD, table, f"model.fit({inputs}, y, batch_size=2)", flags=())) == 3


@pytest.mark.parametrize("part", ["take(int(0.8 * len(batches)))", "skip(3)"])
def test_the_dataset_size_is_what_a_split_leaves(lrsched, part):
    assert len(read(lrsched, SGD, DATA, "batches = data.batch(30)", f"model.fit(batches.{part})")) == 4


def test_generator_of_batches(lrsched):
    data = """
    def batches():
        while True:
            yield x, y
    model.fit(tf.data.Dataset.from_generator(batches, tf.float32), steps_per_epoch=7, epochs=30)
    """
    assert len(read(lrsched, SGD, data)) == 210


def test_steps_that_divide_a_length_name_the_dataset(lrsched):
    assert len(read(lrsched, SGD, "model.fit(unseen(x), steps_per_epoch=len(x) // 30, epochs=2)")) == 6


@pytest.mark.parametrize("setter", ["tf.compat.v1.assign", "K.update"])
def test_assignments_of_a_graph_are_refused(lrsched, setter):
    path = script(START, SGD, f"{setter}(model.optimizer.lr, 0.3)", "model.fit(x, y)")
    assert lrsched("show --dataset-size 100", path).refused("train.py:8", "assignment")


def test_counter_that_the_graph_moves_itself_is_refused(lrsched):
    graph = GRAPH.format("tf.train.exponential_decay(0.8, step, 1, 0.5)", "); tick = step.assign_add(1")
    assert lrsched("show", script(graph)).refused("variable of the graph")


def test_flags_of_tensorflow(lrsched):
    path = script("""
    import tensorflow as tf
    tf.app.flags.DEFINE_float("rate", 0.5, "")
    def main(_):
        train = tf.train.AdamOptimizer(tf.app.flags.FLAGS.rate).minimize(loss)
        for _ in range(2):
            tf.Session().run(train)
    tf.app.run()
    """)
    assert rates(lrsched, path) == [0.5, 0.5]
