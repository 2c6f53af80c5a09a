name: Bug report
description: A wrong plan, a wrong verdict, or a launch that fails
body:
  - type: textarea
    id: command
    attributes:
      label: The command and its output
      description: Include the launcher and any batch script around it.
      render: console
    validations:
      required: true
  - type: textarea
    id: expected
    attributes:
      label: What you expected
    validations:
      required: true
  - type: textarea
    id: doctor
    attributes:
      label: The output of `rankbind --version` and `rankbind doctor`
      description: Run them on the node where it went wrong, inside the same job or container.
      render: console
    validations:
      required: true
  - type: textarea
    id: recording
    attributes:
      label: A recording of the node
      description: >-
        Run `rankbind topo --record node.json` in the same place, and attach the file. It lets us
        replay your plan. It has no host name, network address or variable, but it has GPUs' UUIDs
        and interfaces' names.
  - type: checkboxes
    id: leave
    attributes:
      label: Keeping the recording
      options:
        - label: You may add my recording to the project's tests.
  - type: input
    id: installation
    attributes:
      label: How you installed rankbind, and which MPI you use
      placeholder: The x86_64 archive on RHEL 8, with Open MPI 4.1.6
