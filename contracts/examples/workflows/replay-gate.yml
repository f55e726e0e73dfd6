# Fails a pull request that makes the repository's coding agent worse, and posts the figures on it.
#
# It needs:
#   .replay/agent.toml       the agent's template, with api_key_env = "MODEL_API_KEY"
#   .replay/install.sh       installs the agent's program; `baseline` needs none
#   secrets.MODEL_API_KEY    the provider's key
#   vars.REPLAY_SOURCE       what pip installs: a Git URL of replay-runner, with a commit
name: replay gate

on:
  pull_request:
    paths: [".replay/**", "AGENTS.md"]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: replay-gate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    # A fork's pull request gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Tasks come from the history.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install replay-runner and its sandbox
        env:
          REPLAY_SOURCE: ${{ vars.REPLAY_SOURCE }}
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap libarchive-tools
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          pip install "$REPLAY_SOURCE"
          if [ -f .replay/install.sh ]; then sh .replay/install.sh; fi
      - name: Look for the base branch's agent
        id: base
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          if git cat-file -e "$BASE:.replay/agent.toml"; then
            echo "found=true" >> "$GITHUB_OUTPUT"
          else
            echo "The base branch has no agent to compare with." >> "$GITHUB_STEP_SUMMARY"
          fi

      # Each side has a home, and so a ledger, of its own: an unchanged agent is then run twice like any other.
      # A side that has a task fail calibration (1), pauses (3) or is out of time (124) still gets its report.
      - name: Run the base branch's agent
        if: steps.base.outputs.found
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" "$BASE"
          cd "$RUNNER_TEMP"
          REPLAY_HOME=old-home timeout --signal INT 120m replay compare base --agent base/.replay/agent.toml \
            --tasks 10 --attempts 3 --jobs 4 --per-server 4 --out old --dispatch || [[ $? =~ ^(1|3|124)$ ]]
      - name: Run the pull request's agent on the same tasks
        if: steps.base.outputs.found
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: |
          cd "$RUNNER_TEMP"
          REPLAY_HOME=new-home timeout --signal INT 100m replay sweep old/plan.toml \
            --templates "$GITHUB_WORKSPACE/.replay" --jobs 4 --per-server 4 --out new --dispatch || [[ $? =~ ^(1|3|124)$ ]]
      - name: Fail on a fall
        id: report
        if: steps.base.outputs.found
        run: |
          cd "$RUNNER_TEMP"
          REPLAY_HOME=new-home replay report new --baseline old/sweep --markdown report.md --html report.html

      - name: Post the summary
        if: ${{ !cancelled() && steps.report.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat "$RUNNER_TEMP/report.md" >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/report.md" --edit-last --create-if-none
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.report.outcome != 'skipped' }}
        with:
          name: replay-report
          path: ${{ runner.temp }}/report.html
