flow: flow.yaml
tests:
  - name: the second document's items follow the first's
    expect:
      documents:
        output.txt: |
          1. Lena Wolff
          2. Sami Toure
          3. Yuki Mori
          4. Abel Kiros
          5. Nia Evans
