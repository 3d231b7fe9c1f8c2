name: fairtrial
description: Test a pull request's change to AGENTS.md, skills or MCP servers, and comment on it.
inputs:
  budget:
    description: The most to spend on one run, in dollars.
    required: true
  suite-password:
    description: A secret that encrypts the cached suite, since a fork's workflow can read caches.
    required: true
  arm:
    description: The arm of fairtrial.yaml to use. The default is the first.
    default: ""
  tasks:
    description: How many tasks to mine.
    default: "50"
  trials:
    description: Trials for each arm and task. The default is that of fairtrial.yaml.
    default: ""
  token:
    description: Reads tickets, and writes the comment.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - id: trust
      name: Stop if the code may be a fork's
      shell: bash
      env:
        EVENT: ${{ github.event_name }}
        SOURCE: ${{ github.event.pull_request.head.repo.full_name }}
        PASSWORD: ${{ inputs.suite-password }}
      run: |
        case "$EVENT" in
          pull_request | push | schedule | workflow_dispatch) ;;
          *) echo "::error::Use pull_request. On $EVENT, a fork's code could get your keys."; exit 1 ;;
        esac
        if [ "$EVENT" = pull_request ] && [ "$SOURCE" != "$GITHUB_REPOSITORY" ]; then
          echo "::notice::A fork's pull request is not tested. Push it to a branch here to test it."
        elif [ -z "$PASSWORD" ]; then
          echo "::error::suite-password is empty. Give it a secret, such as a long random string."
          exit 1
        else
          echo "ok=yes" >>"$GITHUB_OUTPUT"
        fi
    - name: Install fairtrial and its sandbox
      if: steps.trust.outputs.ok == 'yes'
      shell: bash
      run: |
        if ! command -v fairtrial >/dev/null; then
          sh "$GITHUB_ACTION_PATH/scripts/setup.sh"
          mkdir -p "$RUNNER_TEMP/fairtrial-bin"
          ln -sf "$GITHUB_ACTION_PATH/.venv/bin/fairtrial" "$RUNNER_TEMP/fairtrial-bin/"
          echo "$RUNNER_TEMP/fairtrial-bin" >>"$GITHUB_PATH"
        fi
        # Ubuntu forbids the sandbox's namespaces. Only a machine that is thrown away is changed.
        restriction=kernel.apparmor_restrict_unprivileged_userns
        if [ "$RUNNER_ENVIRONMENT" = github-hosted ] && sysctl "$restriction" >/dev/null 2>&1; then
          sudo sysctl "$restriction=0"
        fi
    - if: steps.trust.outputs.ok == 'yes'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/fairtrial-suite.enc
        key: fairtrial-suite-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: fairtrial-suite-
    - name: Bring the suite up to date
      if: steps.trust.outputs.ok == 'yes'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        PASSWORD: ${{ inputs.suite-password }}
        TASKS: ${{ inputs.tasks }}
      run: |
        kept="$RUNNER_TEMP/fairtrial-suite.enc"
        cipher() { openssl enc -aes-256-cbc -pbkdf2 -pass env:PASSWORD "$@"; }
        if [ -f "$kept" ] && ! cipher -d -in "$kept" | tar -xz .fairtrial; then
          echo "::warning::The cached suite has another password, so it is mined again."
        fi
        fairtrial mine --want "$TASKS"
        tar -cz --exclude .fairtrial/runs .fairtrial | cipher -out "$kept"
    - if: steps.trust.outputs.ok == 'yes'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/fairtrial-suite.enc
        key: fairtrial-suite-${{ github.run_id }}-${{ github.run_attempt }}
    - name: Test the change, and comment
      if: steps.trust.outputs.ok == 'yes' && github.event_name == 'pull_request'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        ARM: ${{ inputs.arm }}
        BUDGET: ${{ inputs.budget }}
        TRIALS: ${{ inputs.trials }}
      run: >-
        fairtrial pull-request --budget "$BUDGET" --markdown "$GITHUB_STEP_SUMMARY"
        ${TRIALS:+--trials "$TRIALS"} ${ARM:+"$ARM"}
