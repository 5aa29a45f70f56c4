format: jb-book
root: book/intro
parts:
  - caption: The idea
    numbered: 1
    chapters:
      - file: book/01-tangled-square
      - file: book/02-likelihood
      - file: book/03-qr
  - caption: The test bench
    numbered: 1
    chapters:
      - file: book/04-mixings
      - file: book/05-measuring
      - file: book/06-build
  - caption: What can be recovered
    numbered: 1
    chapters:
      - file: book/07-independent
      - file: book/08-dependent
      - file: book/09-domains
      - file: book/10-theorem
      - file: book/11-proved
  - caption: Why autoencoders disentangle
    numbered: 1
    chapters:
      - file: book/12-total-correlation
      - file: book/13-vae
  - caption: Beyond the paper
    numbered: 1
    chapters:
      - file: book/14-many-dimensions
      - file: book/15-causal
      - file: book/16-real-data
      - file: book/17-your-data
      - file: book/18-loops
      - file: book/19-unmixing
  - caption: For your own work
    chapters:
      - file: book/your-model
      - file: book/your-method
      - file: book/field
      - file: book/course
  - caption: Appendices
    chapters:
      - file: book/claims
      - file: book/proofs
      - file: book/small-vaes
      - file: book/studies
      - file: book/reproducing
      - file: book/datasets
      - file: book/performance
      - file: book/api
      - file: book/glossary
      - file: book/notation
      - file: book/references
