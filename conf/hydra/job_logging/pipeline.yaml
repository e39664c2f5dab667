# This logs only to the console. The run adds train.log once it has locked its folder.
version: 1
handlers:
  console:
    class: pipeline.runs.logs.ConsoleHandler
root:
  level: INFO
  handlers: [console]
disable_existing_loggers: false
