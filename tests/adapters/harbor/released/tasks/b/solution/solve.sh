#!/bin/bash
echo done >out.txt
