# Any of EnvPool's tasks, with general-purpose settings. Pick one with env.id.
name: envpool
library: envpool
id: CartPole-v1
