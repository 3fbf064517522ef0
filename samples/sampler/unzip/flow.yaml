name: unzip
description: Store the one file that a zip archive should hold.

inputs:
  archive: {type: file, default: one-file.zip}

steps:
  - values: Archive
    set:
      paths: inputs.archive.listFilesInZipArchive()

  - assert: OneFile
    that: data.Archive.paths.size() == 1
    message: expected one file, but found {{data.Archive.paths.mkString(", ")}}.

  - store: Extracted
    document: inputs.archive.fetchFileFromZipArchive(data.Archive.paths.get(0))
    title: hours.csv

on_error:
  steps:
    - log: Failure
      level: error
      message: "Nothing was extracted. {{error.message}}"
