flow: flow.yaml
tests:
  - name: matches on the third and seventh employees give four summaries
    expect:
      documents:
        at-keep.xml: |
          <BatchSummary>
            <Batch><Worker>E1</Worker><Worker>E2</Worker></Batch>
            <Batch><Worker>E3</Worker><Worker>E4</Worker><Worker>E5</Worker><Worker>E6</Worker></Batch>
            <Batch><Worker>E7</Worker><Worker>E8</Worker><Worker>E9</Worker></Batch>
          </BatchSummary>
        at-drop.xml: |
          <BatchSummary>
            <Batch><Worker>E3</Worker><Worker>E4</Worker><Worker>E5</Worker><Worker>E6</Worker></Batch>
            <Batch><Worker>E7</Worker><Worker>E8</Worker><Worker>E9</Worker></Batch>
          </BatchSummary>
        after-keep.xml: |
          <BatchSummary>
            <Batch><Worker>E1</Worker><Worker>E2</Worker><Worker>E3</Worker></Batch>
            <Batch><Worker>E4</Worker><Worker>E5</Worker><Worker>E6</Worker><Worker>E7</Worker></Batch>
            <Batch><Worker>E8</Worker><Worker>E9</Worker></Batch>
          </BatchSummary>
        after-drop.xml: |
          <BatchSummary>
            <Batch><Worker>E4</Worker><Worker>E5</Worker><Worker>E6</Worker><Worker>E7</Worker></Batch>
            <Batch><Worker>E8</Worker><Worker>E9</Worker></Batch>
          </BatchSummary>
