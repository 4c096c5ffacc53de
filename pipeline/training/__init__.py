"""One Accelerate trainer, and its two tasks: pretraining on captions and fine-tuning on questions."""
