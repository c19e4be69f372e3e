version: 1
include: ["preset:github-read-only"]
