# Any environment, with general-purpose settings. Give env.id or env.factory.
name: gym
