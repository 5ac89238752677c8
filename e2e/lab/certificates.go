package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"
)

// credential is a certificate and its key.
type credential struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

func (l *Lab) newAuthority() *credential {
	return l.sign(nil, &x509.Certificate{
		Subject:  pkix.Name{CommonName: "lab CA " + rand.Text()},
		KeyUsage: x509.KeyUsageCertSign,
		IsCA:     true, BasicConstraintsValid: true,
	})
}

// issue returns a certificate that has these DNS names and no IP address.
func (l *Lab) issue(authority *credential, names ...string) *credential {
	return l.sign(authority, &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		DNSNames:    names,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// sign makes a key and its certificate, self-signed if authority is nil.
func (l *Lab) sign(authority *credential, template *x509.Certificate) *credential {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.Must(err)
	if authority == nil {
		authority = &credential{cert: template, key: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	certDER, err := x509.CreateCertificate(rand.Reader, template, authority.cert, key.Public(), authority.key)
	l.Must(err)
	cert, err := x509.ParseCertificate(certDER)
	l.Must(err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	l.Must(err)
	return &credential{
		cert: cert, key: key,
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})),
	}
}
