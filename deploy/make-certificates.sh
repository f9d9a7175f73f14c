#!/bin/sh
# Makes a private authority and one certificate that the scheduler, workers and clients share.
# Whoever holds key.pem can run code on the cluster.
#
#     sh deploy/make-certificates.sh FOLDER
set -eu
folder=${1:?name a new folder for the certificates}
umask 077
mkdir "$folder"
cd "$folder"
trap 'rm -f ca-key.pem' EXIT  # with it gone, nobody can issue another certificate

issue() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 "$@"
}
issue -subj /CN=gillespie-dask-authority -keyout ca-key.pem -out ca.pem \
    -addext keyUsage=critical,keyCertSign
issue -subj /CN=gillespie-dask -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca-key.pem \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth
