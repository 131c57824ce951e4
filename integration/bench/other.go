//go:build !linux

package main

import "log"

func farLoss(settings)                          { needLinux() }
func upgrades(settings)                         { needLinux() }
func serveUpgradable(string, addresses, string) { needLinux() }

func needLinux() { log.Fatal("this measure needs Linux") }
