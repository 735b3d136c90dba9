"""Fit a line with a Keras layer that is mirrored on every node.

berth launch --for tensorflow -- python mirrored.py

The loop is written out, as Keras 3's fit does not work with this strategy.
"""

import keras
import tensorflow as tf


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        layer = keras.layers.Dense(1, use_bias=False)
        layer.build((None, 1))
        optimiser = keras.optimizers.SGD(0.2)
        optimiser.build(layer.trainable_variables)

    def learn() -> None:
        x = tf.random.normal((64, 1))
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((layer(x) - 3 * x) ** 2)
            loss /= strategy.num_replicas_in_sync
        weights = layer.trainable_variables
        optimiser.apply(tape.gradient(loss, weights), weights)

    step = tf.function(lambda: strategy.run(learn))
    for _ in range(40):
        step()
    worker, replicas = strategy.cluster_resolver.task_id, strategy.num_replicas_in_sync
    print(
        f"worker {worker}, {replicas} replicas: slope {layer.kernel.numpy().item():.2f}"
    )


if __name__ == "__main__":
    main()
