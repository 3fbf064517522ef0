name: combine-iterators
description: Go through two documents as one list.

inputs:
  morning: {type: file, default: morning.xml}
  evening: {type: file, default: evening.xml}

steps:
  - loop: Everyone
    items: iterator.combine(inputs.morning.iterator("/Shift/Nurse"), inputs.evening.iterator("/Rota/Cover"))
    aggregate:
      names: {text: 's"${data.Everyone.itemNumber}. ${item.Name}"'}

  - store: Names
    document: data.Everyone.names
    title: output.txt
