module github.com/filecoin-project/go-address

go 1.26
